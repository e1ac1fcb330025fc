<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:param name="client"/>
  <xsl:param name="sender"/>
  <xsl:param name="receiver"/>
  <xsl:param name="port"/>

  <xsl:template match="/Order">
    <ZORDER01>
      <IDOC BEGIN="1">
        <EDI_DC40 SEGMENT="1">
          <TABNAM>EDI_DC40</TABNAM>
          <MANDT><xsl:value-of select="$client"/></MANDT>
          <DIRECT>2</DIRECT>
          <IDOCTYP>ZORDER01</IDOCTYP>
          <MESTYP>ZORDER</MESTYP>
          <SNDPOR><xsl:value-of select="$sender"/></SNDPOR>
          <SNDPRT>LS</SNDPRT>
          <SNDPRN><xsl:value-of select="$sender"/></SNDPRN>
          <RCVPOR><xsl:value-of select="$port"/></RCVPOR>
          <RCVPRT>LS</RCVPRT>
          <RCVPRN><xsl:value-of select="$receiver"/></RCVPRN>
        </EDI_DC40>
        <Z1ORDER SEGMENT="1">
          <NUMBER><xsl:value-of select="@number"/></NUMBER>
          <CUSTOMER><xsl:value-of select="Customer"/></CUSTOMER>
          <CURRENCY><xsl:value-of select="@currency"/></CURRENCY>
          <xsl:apply-templates select="Item"/>
        </Z1ORDER>
      </IDOC>
    </ZORDER01>
  </xsl:template>

  <xsl:template match="Item">
    <Z1ITEM SEGMENT="1">
      <MATERIAL><xsl:value-of select="@material"/></MATERIAL>
      <QUANTITY><xsl:value-of select="@quantity"/></QUANTITY>
      <TEXT><xsl:value-of select="."/></TEXT>
    </Z1ITEM>
  </xsl:template>
</xsl:stylesheet>
